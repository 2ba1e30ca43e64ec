-- One row for hits and one for misses: the time to the first token, or the whole duration if no call logs that.
with timed as (
    select cause = 'hit' as is_hit, first_token_ms, duration_ms from requests where cause != 'unknown'
),

measured as (
    select is_hit, is_first_token, case when is_first_token then first_token_ms else duration_ms end as ms
    from timed, (select count(first_token_ms) > 0 as is_first_token from timed)
)

select is_hit, is_first_token, count(*) as requests, median(ms) as median_ms, quantile_cont(ms, 0.9) as p90_ms
from measured
where ms is not null
group by all
order by is_hit desc
