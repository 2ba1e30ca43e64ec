-- One row per provider with both logged calls and an aggregate export: input tokens over the periods that both cover.
with exported as (
    select provider, started_at, ended_at, sum(prompt_tokens) as tokens from usage_buckets group by all
),

logged as (
    select calls.provider, exported.started_at, sum(prompt_tokens) as tokens
    from (select provider, started_at, prompt_tokens from selected_requests semi join exported using (provider)) as calls
    asof join exported using (provider, started_at)
    where calls.started_at < ended_at
    group by all
),

days as (
    select distinct provider, utc_day(started_at) as day from logged
)

select provider, sum(logged.tokens)::bigint as logged_tokens, sum(exported.tokens)::bigint as exported_tokens
from exported
left join logged using (provider, started_at)
where (provider, utc_day(started_at)) in (select provider, day from days)
group by provider
