-- One row: the selected calls in sum.
select
    count(*) as requests,
    coalesce(min(started_at) filter (not has_stray_time), min(started_at)) as first_at,
    coalesce(max(started_at) filter (not has_stray_time), max(started_at)) as last_at,
    sum(prompt_tokens)::bigint as prompt_tokens,
    sum(read_tokens)::bigint as read_tokens,
    sum(write_tokens)::bigint as write_tokens,
    sum(output_tokens)::bigint as output_tokens,
    hit_ratio(read_tokens, prompt_tokens) as hit_ratio,
    sum(cost_usd) as cost_usd,
    sum(caching_gain_usd) as caching_gain_usd,
    sum(unread_write_usd) as unread_write_usd,
    sum(wasted_write_usd) as wasted_write_usd,
    sum(pending_write_tokens)::bigint as pending_write_tokens,
    count(*) filter (has_body) as with_bodies,
    count(*) filter (cost_usd is null) as unpriced,
    count(*) filter (is_price_estimated) as with_estimated_price,
    count(*) filter (has_estimated_writes) as with_estimated_writes,
    count(*) filter (has_contradictory_counts) as contradictory,
    count(*) filter (read_tokens is null) as without_cache_counts,
    count(*) filter (started_at is null) as without_time,
    count(*) filter (has_stray_time) as with_stray_time,
    -- A filter clause would still format every row.
    min(case when has_stray_time then
        format('{} UTC in {}, line {}', strftime(started_at, '%Y-%m-%d %H:%M'), source_file, source_line)
    end) as first_stray,
    count(*) filter (has_impossible_output) as with_impossible_output,
    count(*) filter (lacks_markers) as without_markers,
    count(*) filter (is_cut) as with_cut_bodies,
    count(*) filter (is_rebuilt and has_body) as with_rebuilt_bodies
from selected_requests
