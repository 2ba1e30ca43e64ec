-- One row: the selected calls' input by kind, as logged and with every step of their open findings. None without a step.
with logged as (
    select sum(prompt_tokens) as prompt, sum(read_tokens) as read, coalesce(sum(write_tokens), 0) as write
    from selected_calls
),

changes as (
    select sum(prompt_change) as prompt, sum(read_change) as read, coalesce(sum(write_change), 0) as write
    from selected_savings
    join internal.findings using (finding_id)
    where status != 'resolved'
)

select
    logged.prompt,
    logged.read,
    logged.write,
    logged.prompt - logged.read - logged.write,
    logged.prompt + changes.prompt as planned_prompt,
    least(planned_prompt, greatest(0, logged.read + changes.read)) as planned_read,
    least(planned_prompt - planned_read, greatest(0, logged.write + changes.write)) as planned_write,
    planned_prompt - planned_read - planned_write
from logged, changes
where logged.read is not null and changes.read is not null
