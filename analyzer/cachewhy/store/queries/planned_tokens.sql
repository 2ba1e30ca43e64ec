-- One row: the selected calls' input by kind, as logged and with every step of their open findings. None without a step.
with logged as (
    select
        sum(prompt_tokens) as prompt, sum(read_tokens) as read, sum(write_tokens) as reported_write,
        coalesce(reported_write, 0) as write
    from selected_calls
),

changes as (
    select sum(prompt_change) as prompt, sum(read_change) as read, coalesce(sum(write_change), 0) as write
    from selected_savings
    join internal.findings using (finding_id)
    where status != 'resolved'
),

planned as (
    select
        logged.prompt + changes.prompt as total,
        least(total, greatest(0, logged.read + changes.read)) as reads,
        least(total - reads, greatest(0, logged.write + changes.write)) as writes
    from logged, changes
    where logged.read is not null and changes.read is not null
)

select
    prompt, read, reported_write, prompt - read - write,
    total, reads, if(writes > 0 or reported_write is not null, writes, null), total - reads - writes
from logged, planned
