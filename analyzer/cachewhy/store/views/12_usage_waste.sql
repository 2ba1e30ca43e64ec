-- One row per model and workspace in the aggregate exports, with a lower bound on its wasted writes.
-- Each token read redeems at most one written token. Keys share a cache, so they are taken together. Writes in an
-- export's last period may be read after it, and are left out.
with buckets as (
    select *, ended_at = max(ended_at) over (partition by provider) as is_last from usage_buckets
),

periods as (
    select
        provider, model, scope, started_at, ended_at,
        sum(read_tokens) as read_tokens,
        case when bool_or(is_last) then 0 else sum(write_tokens) end as write_tokens,
        min(write_premium_usd) as premium_usd
    from buckets
    group by all
),

reachable as (
    select
        *,
        sum(read_tokens) over (
            partition by provider, model, scope order by epoch(started_at) range between current row and 86400 following
        ) as later_read_tokens
    from periods
),

unread as (
    select *, case when write_tokens is not null then greatest(0, write_tokens - later_read_tokens) end as tokens
    from reachable
)

select
    provider, -- Whose export it is
    model, -- The model
    scope, -- The workspace or project
    sum(tokens)::bigint as least_unread_write_tokens, -- Writes beyond all reads of their period and the day after it
    sum(tokens * premium_usd) as least_wasted_write_usd -- A lower bound on what those cost above the input price
from unread
group by all
