-- One row per step of $seconds and place in $charted. The values that it lacks share the place $others.
with steps as (
    select step_start(started_at, $seconds) as "at", {dimension} as value, sum(cost_usd) as cost_usd
    from {view}
    where {has_time}
    group by all
)

select to_timestamp("at"), coalesce(list_position($charted::varchar[], value) - 1, $others), sum(cost_usd)
from steps
where cost_usd is not null
group by all
order by all
