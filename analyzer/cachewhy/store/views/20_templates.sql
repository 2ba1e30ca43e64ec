-- One row per prompt template.
with totals as (
    select
        template_id,
        count(*) as requests,
        hit_ratio(read_tokens, prompt_tokens) as hit_ratio,
        request_hit_rate(read_tokens) as request_hit_rate,
        sum(prompt_tokens)::bigint as prompt_tokens,
        sum(cost_usd) as cost_usd,
        sum(floor_usd) as floor_usd,
        count(*) filter (cause = 'unknown') as unjudged,
        count(*) filter (selected_requests.cost_usd is null) as unpriced,
        sum(caching_gain_usd) as caching_gain_usd,
        sum(unread_write_usd) as unread_write_usd,
        sum(wasted_write_usd) as wasted_write_usd,
        count(*) filter (read_tokens > 0) as reads,
        count(*) filter (is_read_unexplained) as unexplained_reads,
        bool_or(is_inferred) as is_inferred,
        avg((abs(predicted_read_tokens - read_tokens) < 128)::integer) filter (read_tokens > 0) as reproduced,
        avg(first_token_ms) filter (cause = 'hit') as hit_ms,
        avg(first_token_ms) filter (cause not in ('hit', 'unknown')) as miss_ms,
        min(started_at) filter (not has_stray_time) as first_seen_at,
        max(started_at) filter (not has_stray_time) as last_seen_at
    from selected_requests
    group by template_id
),

saved as (
    select
        findings.template_id,
        sum(saving_usd) filter (status != 'resolved') as open_usd,
        bool_or(status != 'resolved') as has_open_findings,
        sum(saving_usd) filter (status = 'resolved') as resolved_usd
    from selected_savings
    join internal.findings using (finding_id)
    group by all
)

select
    template_id, -- A stable id
    coalesce(name, template_id) as name, -- The label in the log, else the first sentence that is the template's own
    basis, -- How it was formed: label, discovered (from bodies) or grouping (by who made the calls)
    requests, -- The number of calls
    unjudged as unjudged_requests, -- Those whose cause is unknown
    unpriced as unpriced_requests, -- Those with no known price
    hit_ratio, -- Read tokens over prompt tokens, among calls that report reads
    request_hit_rate, -- The share of those calls with any read
    prompt_tokens, -- Input tokens of all kinds
    cost_usd, -- The cost of the priced calls
    case when has_open_findings then open_usd when cost_usd is not null and 10 * unjudged <= requests then 0 end
        as avoidable_usd, -- Estimate of what its plan would have saved, in open findings; NULL where the log cannot show it
    resolved_usd, -- The same for the findings that are resolved
    floor_usd, -- Estimate of the cost if every repeated token were read and no write paid for
    caching_gain_usd, -- What caching saved; negative where it lost
    unread_write_usd, -- All that was paid for unread writes
    wasted_write_usd, -- The part of that above the input price; an upper bound if the log is partial
    unexplained_reads / nullif(reads, 0) as unexplained_read_share, -- The share of reads that no logged write explains
    unexplained_reads >= 3 and unexplained_reads >= 0.08 * reads as is_partial, -- Whether calls seem to be missing
    is_inferred, -- Whether any verdict is an estimate from counts alone
    reproduced as reproduced_read_share, -- The share of logged reads that the replay predicts within 128 tokens
    hit_ms as hit_first_token_ms, -- The mean time to the first token of hits
    miss_ms as miss_first_token_ms, -- The same for misses and cold starts
    first_seen_at, -- The first call
    last_seen_at -- The last call
from totals
join internal.templates using (template_id)
left join saved using (template_id)
