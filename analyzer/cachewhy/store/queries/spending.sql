-- One row: the fields of store.budgets.Spending, for the $seconds up to $until, or else up to the newest call whose time
-- is not stray. $with_strays adds the calls whose time is later still, or before 2020.
-- Aggregate exports stand in where there are no calls, or where they go on for a whole period after the last call.
with newest as (
    select
        coalesce($until, (select max(usual_time(started_at, flags)) from internal.calls)) as call_at,
        (
            select coalesce(max(ended_at) filter (started_at < epoch(now()) + 86400), max(ended_at))
            from selected_buckets
        ) as export_at,
        exists (from internal.calls) as has_calls
),

period as (
    select
        coalesce(export_at - $seconds > call_at + 86400, export_at is not null and not has_calls) as is_exported,
        case when is_exported then export_at else coalesce(call_at, 0) end as ends_at,
        ends_at - $seconds as since
    from newest
),

accepted as (
    select finding_id, template_id, cause from findings join acceptances using (finding_id)
    where is_in_force and status != 'resolved'
),

calls as (
    select
        *,
        exists (
            from accepted
            where accepted.template_id = requests.template_id
                and (requests.cause in (accepted.cause, 'cold_start') or accepted.cause = 'write_not_reused')
        ) as is_accepted
    from requests, period
    where not is_exported and (
        coalesce(epoch(started_at) between since and ends_at + 0.001, true)
        or ($with_strays and has_stray_time and (epoch(started_at) > ends_at or year(started_at) < 2020))
    )
),

of_calls as (
    select
        hit_ratio(read_tokens * case when not is_accepted then 1 end, prompt_tokens) as hit_ratio,
        count(*) as calls,
        sum(prompt_tokens) as tokens,
        sum(prompt_tokens) filter (read_tokens is not null) / tokens as share_with_reads,
        sum(wasted_write_usd) filter (not is_accepted) as wasted_usd,
        -- A provider that charges nothing for writes reports none, and wastes none.
        sum(prompt_tokens) filter (
            wasted_write_usd is not null
            or (read_tokens is not null and write_tokens is null and cost_usd is not null and model not ilike '%claude%')
        ) / tokens as share_with_waste,
        count(*) filter (write_tokens > 0 and wasted_write_usd is null) as unpriced_writers,
        -- A miss with a stray time is in no finding.
        sum(prompt_tokens) filter (
            cause != 'unknown' and input_cost_usd is not null and (cause in ('hit', 'cold_start') or not has_stray_time)
        ) / tokens as share_judged
    from calls
),

of_exports as (
    select
        hit_ratio(read_tokens, prompt_tokens) as hit_ratio,
        sum(prompt_tokens) filter (read_tokens is not null) / sum(prompt_tokens) as share_with_reads
    from usage_buckets, period, newest
    where epoch(ended_at) > since and (epoch(started_at) < greatest(ends_at, export_at) or $with_strays)
),

-- Up to $until, a finding is open if only the calls after that time show it to be resolved.
open_findings as (
    select finding_id, status, first_seen_at, last_seen_at, saving_usd, saving_usd_per_day
    from findings
    where status != 'resolved' or ($until is not null and 10 > (
        select count(*) from internal.calls as later
        where later.template_id = findings.template_id and later.started_at between epoch(last_seen_at) and $until
    ))
),

-- One that began earlier counts if it has only now been found, unless this is the first run to find anything.
-- So does one whose acceptance is no longer in force.
new_findings as (
    select
        max(coalesce(saving_usd_per_day, saving_usd)) as worst_new_finding_usd,
        max(saving_usd * 86400 / greatest(ends_at - epoch(first_seen_at), 600)) filter (
            (saving_usd_per_day is null or $until is not null) and epoch(first_seen_at) <= ends_at
        ) as projected_finding_usd,
        count(*) filter (saving_usd is null) as unpriced_findings,
        count(*) filter (first_seen_at is null) as undated_findings
    from open_findings, period
    where finding_id not in (select finding_id from accepted) and (
        finding_id in (select finding_id from internal.acceptances) or coalesce(
            epoch(first_seen_at) >= since or (
                epoch(last_seen_at) >= since and status != 'ongoing'
                and (select count(*) > 1 from internal.runs where new_requests > 0)
            ),
            status != 'ongoing'
        )
    )
),

last_used as (
    select source_file, max(source_line) as used_line
    from (
        select source_file, source_line from internal.calls
        union all select source_file, source_line from internal.displaced
        union all select source_file, source_line from internal.buckets
    )
    where source_file in (select source_file from internal.rejects)
    group by all
),

-- The logs that were read last, and that end in more rejects than they had before. Other output among calls is no loss.
lost_ends as (
    select count(*) filter (source_line > coalesce(used_line, 0)) as rejects
    from internal.rejects
    left join last_used using (source_file)
    where source_file in (select source_file from internal.logs qualify run_id = max(run_id) over ())
        and reason not like 'it is not valid JSON%'
    group by source_file
    having rejects >= 10 and 2 * rejects > count(*)
)

select
    calls,
    (select coalesce(sum(rejects), 0) from lost_ends) as newest_rejects,
    case when of_calls.share_with_reads is null then of_exports.hit_ratio else of_calls.hit_ratio end as hit_ratio,
    coalesce(of_calls.share_with_reads, of_exports.share_with_reads, 0) as share_with_reads,
    wasted_usd,
    coalesce(share_with_waste, 0) as share_with_waste,
    unpriced_writers,
    coalesce(share_judged, 0) as share_judged,
    new_findings.*
from of_calls, of_exports, new_findings
