-- One row per step of $seconds: the calls, else the aggregate exports.
with usage as (
    select started_at, prompt_tokens, uncached_tokens, read_tokens, write_tokens
    from selected_requests
    where not $from_exports and not has_stray_time
    union all
    select started_at, prompt_tokens, uncached_tokens, read_tokens, write_tokens from usage_buckets where $from_exports
)

select
    make_timestamp(step_start(started_at, $seconds) * 1000000) as "at",
    count(*) as requests,
    coalesce(sum(read_tokens), 0)::bigint as read_tokens,
    coalesce(sum(write_tokens), 0)::bigint as write_tokens,
    sum(uncached_tokens)::bigint as uncached_tokens,
    hit_ratio(read_tokens, prompt_tokens) as hit_ratio
from usage
where started_at is not null
group by all
order by "at"
