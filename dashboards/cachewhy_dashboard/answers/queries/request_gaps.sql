-- One row per range of the time between one selected call and the next. Each range is half a doubling wide,
-- and one of them begins at $lifetime.
with gaps as (
    select epoch(started_at) - lag(epoch(started_at)) over (partition by template_id, model order by started_at) as seconds
    from requests
    where started_at is not null
),

steps as (
    select floor(2 * log2(greatest(seconds, 0.25) / $lifetime)) as step from gaps where seconds is not null
)

select
    $lifetime * pow(2, step / 2) as from_seconds,
    $lifetime * pow(2, (step + 1) / 2) as to_seconds,
    step >= 0 as is_late,
    count(*) as requests
from steps
group by step
order by step
