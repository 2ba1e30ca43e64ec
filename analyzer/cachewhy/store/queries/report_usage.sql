-- The aggregate exports in sum, by key and model, and by day.
select
    case grouping(model, day) when 1 then 'key' when 2 then 'day' else 'total' end as grain,
    api_key,
    model,
    day,
    min(started_at) as first_at,
    max(ended_at) as last_at,
    sum(requests)::bigint as requests,
    sum(prompt_tokens)::bigint as prompt_tokens,
    hit_ratio(read_tokens, prompt_tokens) as hit_ratio,
    sum(cost_usd) as cost_usd,
    sum(write_usd) as write_usd,
    sum(caching_gain_usd) as caching_gain_usd,
    count(*) filter (cost_usd is null and prompt_tokens > 0) as unpriced_rows
from (select *, utc_day(started_at) as day from usage_buckets)
group by grouping sets ((), (api_key, model), (day))
having count(*) > 0
order by day, cost_usd desc nulls last
