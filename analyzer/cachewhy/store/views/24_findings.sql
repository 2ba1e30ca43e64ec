-- One row per thing to fix in a template. Active findings rank first, by dollars per day.
with counted as (
    select
        finding_id,
        count(*) filter (is_affected) as requests,
        sum(saving_usd) as saving_usd,
        sum(lost_tokens) filter (is_affected)::bigint as lost_tokens,
        min(started_at) filter (is_affected) as first_at,
        max(started_at) filter (is_affected) as last_at
    from selected_savings as savings
    join internal.findings
        on findings.template_id = savings.template_id and findings.cause = savings.cause and fix_name = savings.fix
    where counts_for_finding(started_at, findings.first_at, is_affected, savings.cause)
    group by finding_id
    having requests > 0
),

rated as (
    select
        counted.*,
        findings.* exclude (finding_id, first_at),
        least(counted_until, period.last_at) - counted.first_at as seconds,
        case when counted.first_at is not null then saving_usd * 86400 / greatest(seconds, 3600) / pace end as usd_per_day
    from counted
    join internal.findings using (finding_id)
    cross join (select max(started_at) as last_at from selected_calls) as period
)

select
    finding_id, -- A stable id
    row_number() over (
        order by status = 'resolved', usd_per_day desc nulls last, saving_usd desc nulls last, finding_id
    ) as rank, -- 1 for the finding to fix first
    rated.template_id, -- The prompt template
    coalesce(templates.name, rated.template_id) as template, -- Its name
    rated.cause, -- See docs/causes
    requests, -- The calls that it affected
    saving_usd, -- Estimate of what the logged traffic would have cost less with the fix, net of the fix's own cost
    usd_per_day as saving_usd_per_day, -- The same per day since it began. Under a day, scaled to the template's usual traffic
    rated.lost_tokens, -- Estimate of the tokens that were paid for again
    status, -- new, ongoing, resolved or reopened
    to_timestamp(first_at) as first_seen_at, -- The first affected call
    to_timestamp(last_at) as last_seen_at, -- The last one
    achieved_usd as achieved_saving_usd, -- If resolved: the fall in input cost per token, times the tokens since
    rated.is_inferred, -- Whether it rests on counts alone
    example.request_id as example_request_id, -- A typical recent affected call
    summary, -- What happens, and where
    fix, -- What to change
    fix_before, -- A sketch of the request as it is; may hold prompt text
    fix_after, -- The same after the fix
    fix_name -- The change that was priced, as `cachewhy whatif` names it
from rated
join internal.templates using (template_id)
left join internal.calls as example on example.call_no = example_call_no
order by rank
