-- One row per template: its hit ratio in each of $steps equal parts of the time from its first call to its last.
with calls as not materialized (
    select template_id, epoch(started_at) as started_at, read_tokens, prompt_tokens from requests where not has_stray_time
),

bounds as (
    select template_id, min(started_at) as first_at, max(started_at) - min(started_at) + 1 as seconds
    from calls
    group by template_id
),

steps as (
    select
        template_id,
        floor((started_at - first_at) / seconds * $steps)::integer as step,
        hit_ratio(read_tokens, prompt_tokens) as hit_ratio
    from calls
    join bounds using (template_id)
    where started_at is not null and read_tokens is not null and prompt_tokens > 0
    group by all
)

select template_id, list([step / ($steps - 1), hit_ratio] order by step) as trend from steps group by template_id
