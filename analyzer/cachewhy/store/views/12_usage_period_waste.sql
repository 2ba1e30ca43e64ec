-- One row per model, workspace and period of the aggregate exports, with a lower bound on its wasted writes.
-- Each token read redeems at most one written token. A filter chooses the writes, but all reads count, since keys share
-- a cache and a write can be read after the chosen days. The bound is NULL for writes in an export's last period, which
-- may be read after it, and where reads or writes are not reported.
with all_reads as (
    select provider, model, scope, started_at, ended_at, sum(read_tokens) as read_tokens
    from internal.buckets
    where not is_superseded
    group by all
),

reachable as (
    select
        provider,
        model,
        scope,
        to_timestamp(started_at) as started_at,
        to_timestamp(ended_at) as ended_at,
        ended_at = max(ended_at) over (partition by provider) as is_last,
        read_tokens,
        sum(read_tokens) over (
            partition by provider, model, scope order by all_reads.started_at
            range between current row and 86400 following
        ) as later_read_tokens
    from all_reads
),

writes as (
    select
        provider, model, scope, started_at, ended_at,
        sum(write_tokens) as write_tokens,
        count(read_tokens) = count(*) as reports_reads,
        min(write_premium_usd) as premium_usd
    from usage_buckets
    group by all
),

unread as (
    select
        writes.*,
        case
            when write_tokens = 0 then 0
            when write_tokens > 0 and reports_reads and not is_last then greatest(0, write_tokens - later_read_tokens)
        end as tokens,
        case when write_tokens >= 0 and reports_reads then greatest(0, write_tokens - read_tokens) end as likely_tokens
    from writes
    join reachable
        on writes.started_at = reachable.started_at and writes.ended_at = reachable.ended_at
        and (writes.provider, writes.model, writes.scope)
        is not distinct from (reachable.provider, reachable.model, reachable.scope)
)

select
    provider, -- Whose export it is
    model, -- The model
    scope, -- The workspace or project
    started_at, -- The start of the period
    ended_at, -- Its end
    tokens::bigint as least_unread_write_tokens, -- Writes beyond all reads of their period and the day after it
    tokens * premium_usd as least_wasted_write_usd, -- A lower bound on what those cost above the input price
    likely_tokens * premium_usd as likely_wasted_write_usd -- Estimate: the same if no write is read after its period
from unread
