-- One row per pair of formats whose calls have the same counts within a minute, under different ids.
-- One log may give the time at which a call began, and the other that at which it ended.
-- Records without ids count as a format of their own, as they cannot be matched with those that have one.
with calls as not materialized (
    select
        if(starts_with(request_id, 'record_'), 'id-less ', '') || format as format,
        source_file,
        started_at,
        duration_ms,
        prompt_tokens,
        output_tokens
    from selected_calls
    where started_at is not null
),

neighbours as (
    select
        prompt_tokens,
        output_tokens,
        format,
        lag(format) over alike as format_before,
        source_file != lag(source_file) over alike as is_in_another_log,
        started_at - lag(started_at + coalesce(duration_ms, 0) / 1000) over alike as gap_seconds
    from calls
    where (select min(format) != max(format) from calls)
    window alike as (partition by prompt_tokens, output_tokens order by started_at)
),

pairs as (
    select
        list_sort([format, format_before]) as formats,
        greatest(count(*) filter (format < format_before), count(*) filter (format > format_before)) as calls
    from neighbours
    where format != format_before and is_in_another_log and gap_seconds <= 60
    group by formats, prompt_tokens, output_tokens
)

select formats, sum(calls)::bigint as calls from pairs group by formats having sum(calls) >= 3
