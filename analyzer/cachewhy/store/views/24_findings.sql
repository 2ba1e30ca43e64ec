-- One row per fault of a template over one stretch of time. Open findings rank first, by dollars per day.
with by_call as (
    select
        finding_id,
        call_no,
        sum(saving_usd) as saving_usd,
        sum(prompt_change)::bigint as prompt_change,
        sum(read_change)::bigint as read_change,
        bool_or(is_affected) as is_affected,
        bool_or(is_typical) as is_typical
    from selected_savings
    where finding_id is not null
    group by all
),

counted as (
    select
        finding_id,
        count(*) filter (is_affected) as requests,
        sum(saving_usd) as saving_usd,
        sum(lost_tokens) filter (is_affected)::bigint as lost_tokens,
        min(started_at) filter (is_affected) as first_at,
        max(started_at) filter (is_affected) as last_at,
        hit_ratio(read_tokens, prompt_tokens) as hit_ratio,
        hit_ratio(read_tokens + read_change, prompt_tokens + prompt_change) as hit_ratio_after_fix,
        arg_max(call_no, (call_no = example_call_no, is_typical, started_at, call_no)) filter (is_affected) as example_no
    from by_call
    join internal.calls using (call_no)
    join (select finding_id, example_call_no from internal.findings) using (finding_id)
    group by finding_id
    having requests > 0
)

select
    finding_id, -- A stable id
    row_number() over (
        order by
            status = 'resolved',
            coalesce(usd_per_day, saving_usd) desc nulls last,
            round(saving_usd, 6) desc nulls last,
            finding_id
    ) as rank, -- 1 for the finding to fix first
    findings.template_id, -- The prompt template
    coalesce(templates.name, findings.template_id) as template, -- Its name
    findings.cause, -- See docs/causes
    requests, -- The calls that it affected
    saving_usd, -- Estimate of what the logged traffic would have cost less with the fix, net of the fix's own cost
    usd_per_day as saving_usd_per_day, -- The same at the template's recent pace; NULL with under a day of traffic
    counted.lost_tokens, -- Estimate of the tokens that were paid for again
    hit_ratio, -- Of the calls that the fix changes
    least(1, greatest(0, hit_ratio_after_fix)) + 0 * hit_ratio_after_fix as hit_ratio_after_fix, -- Theirs with it
    status, -- new, ongoing, resolved, or reopened for a fault that came back
    to_timestamp(counted.first_at) as first_seen_at, -- The first affected call
    to_timestamp(counted.last_at) as last_seen_at, -- The last one
    achieved_usd as achieved_saving_usd, -- If resolved: the fall in input cost per token, times the tokens since
    findings.is_inferred, -- Whether it rests on counts alone
    example.request_id as example_request_id, -- A typical affected call of the period
    summary, -- What happens, and where
    fix, -- What to change
    case when example_no = example_call_no then fix_before end as fix_before, -- The example's lines that change; may hold prompt text
    case when example_no = example_call_no then fix_after end as fix_after, -- The same lines after the fix
    fix_name, -- The nearest change of `cachewhy whatif`
    steps -- The plan's steps that it stands for
from counted
join internal.findings using (finding_id)
join internal.templates using (template_id)
left join internal.calls as example on example.call_no = example_no
order by rank
