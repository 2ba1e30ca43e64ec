-- The total, and then one row per value of a dimension, the dearest first. The blanks are the fields of a `Source`.
select
    {dimension} as value,
    sum(cost_usd) as cost_usd,
    {requests} as requests,
    count(*) filter (cost_usd is null and prompt_tokens > 0) as unpriced,
    hit_ratio(read_tokens, prompt_tokens) as hit_ratio,
    {wasted_usd} as wasted_write_usd,
    sum(caching_gain_usd) as caching_gain_usd,
    sum(cost_usd) filter (not ({has_time})) as untimed_usd,
    max(epoch({ended_at}) - epoch(started_at)) as row_seconds,
    -- For the total alone, as times are slow to fetch.
    if(grouping({dimension}) = 1, min(started_at) filter ({has_time}), null) as first_at,
    if(grouping({dimension}) = 1, max({ended_at}) filter ({has_time}), null) as last_at
from {view}
group by rollup ({dimension})
order by grouping({dimension}) desc, cost_usd desc nulls last, value
