-- One row per key, model and period of an aggregate export with writes and no reads.
select started_at, ended_at, api_key, model, sum(write_tokens)::bigint as write_tokens, sum(write_usd) as write_usd
from usage_buckets
group by all
having sum(write_tokens) > 0 and sum(read_tokens) = 0
order by write_usd desc nulls last
limit 100
