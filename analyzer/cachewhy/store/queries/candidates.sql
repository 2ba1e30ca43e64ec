-- One row per template and cause that occurred in it, with the columns of analysis.choosing.Candidate.
with usage as materialized (
    select
        template_id, is_partial, requests as all_requests,
        epoch(last_seen_at) as last_at, epoch(last_seen_at - first_seen_at) as lifespan
    from templates
),

affected as materialized (
    select
        savings.cause, call_no, savings.template_id, savings.started_at, savings.lost_tokens, change, is_in_head,
        case when is_in_head then hash(variant, model, scope, settings) end as head,
        is_inferred and (conversation is null or savings.cause = 'write_not_reused') as is_guessed,
        savings.cause = 'write_not_reused'
        and coalesce(expires_at > (select newest_at from internal.state), true) as is_pending
    from internal.savings
    join internal.calls using (call_no)
    where is_affected and list_contains($first_fixes, fix)
),

heads as (
    select
        template_id,
        hash(variant, model, scope, settings) as head,
        min(started_at) as first_at,
        max(started_at) - min(started_at) as lifespan,
        count(distinct opening) as conversations
    from internal.calls
    where variant is not null and (template_id, hash(variant, model, scope, settings)) in (
        select template_id, head from affected where is_in_head
    )
    group by all
),

-- The misses just after new tools or instructions appear are one event, and none if those then last:
-- that is a deploy, or a tenant's first call.
events as materialized (
    select
        affected.*,
        is_in_head and coalesce(started_at <= heads.first_at + 900, true) as is_first_use,
        is_first_use and change is distinct from 'timestamp' and (
            (conversations >= 2 and coalesce(heads.lifespan >= least(0.25 * usage.lifespan, 172800), true))
            or (conversations >= 8 and coalesce(change, 'text') not in ('identifier', 'number'))
        ) as is_lasting
    from affected
    left join heads using (template_id, head)
    join usage using (template_id)
),

causes as materialized (
    select
        template_id,
        cause,
        count(*) filter (not is_first_use and not is_pending) + count(distinct head) filter (is_first_use) as events,
        count(*) as affected_requests,
        min(started_at) as first_at,
        max(started_at) as last_at,
        coalesce(sum(lost_tokens), 0)::bigint as lost_tokens,
        bool_and(is_guessed) as is_guessed,
        arg_max(call_no, coalesce(started_at, call_no)) filter (not is_pending) as latest_call_no
    from events
    where not is_lasting
    group by all
    having events >= $least_events and avg(is_pending::integer) <= 0.5
),

kinds as (
    select
        template_id,
        cause,
        count(*) filter (not is_lasting) as requests,
        arg_max(call_no, coalesce(started_at, call_no)) as latest_call_no
    from events
    where change is not null
    group by template_id, cause, change
),

examples as materialized (
    select template_id, cause, arg_max(latest_call_no, (requests, latest_call_no)) as example_call_no
    from kinds
    group by all
),

-- A margin on each side, so that a few misses close together are weighed against a fair amount of traffic.
traffic as (
    select
        template_id,
        causes.cause,
        coalesce(epoch(started_at) > last_at + 0.001, false) as is_since,
        coalesce(epoch(started_at) >= first_at - 0.001, true) and not is_since as is_during,
        coalesce(epoch(started_at) between first_at - 1800 and last_at + 1800, true) as is_around,
        prompt_tokens, write_tokens, input_cost_usd, unread_write_tokens
    from requests
    join causes using (template_id)
),

periods as materialized (
    select
        template_id,
        cause,
        count(*) filter (is_during) as requests,
        sum(prompt_tokens) filter (is_around)::bigint as prompt_tokens,
        sum(input_cost_usd) filter (is_around) as input_usd,
        sum(unread_write_tokens) filter (is_around) / nullif(sum(write_tokens) filter (is_around), 0) as unread_share,
        count(*) filter (is_since) as requests_since,
        sum(input_cost_usd) filter (is_during) / sum(traffic.prompt_tokens) filter (is_during)
        * sum(traffic.prompt_tokens) filter (is_since) - sum(input_cost_usd) filter (is_since) as achieved_usd
    from traffic
    group by template_id, cause
),

fixes as (
    select causes.template_id, causes.cause, fix, sum(saving_usd) as saving_usd
    from internal.savings
    join causes using (template_id, cause)
    where counts_for_finding(started_at, first_at, is_affected, savings.cause)
    group by all
),

priced as materialized (
    select template_id, cause, map(list(fix), list(saving_usd)) as savings from fixes group by all
)

select
    template_id, cause, events, affected_requests, first_at, causes.last_at, lost_tokens, is_guessed, is_partial,
    requests, prompt_tokens, input_usd, unread_share, requests_since, achieved_usd, usage.last_at,
    all_requests / nullif(lifespan, 0), lifespan, savings, coalesce(example_call_no, latest_call_no)
from causes
join usage using (template_id)
join periods using (template_id, cause)
join priced using (template_id, cause)
left join examples using (template_id, cause)
