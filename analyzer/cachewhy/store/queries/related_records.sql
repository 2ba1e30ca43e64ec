-- Every stored record of the calls that `fresh` may hold again, and of the calls in `others`.
-- In two steps, so that the wide columns are not read where nothing matches.
with records as not materialized (
    select request_id, started_at from internal.calls
    union all
    select request_id, started_at from internal.displaced
),

related as materialized (
    select request_id from records
    where case when '~' in request_id then regexp_replace(request_id, '~\d+-\d+$', '') else request_id end
        in (select request_id from fresh)
    union
    -- A log's own id can recur every day, so its suffix has a time, and only that second matters.
    select request_id from records
    where '~' in request_id and (regexp_replace(request_id, '~\d+-\d+-\d+$', ''), floor(started_at))
        in (select request_id, floor(started_at) from fresh)
    union
    select request_id from records
    where starts_with(request_id, 'record_')
        and coalesce(started_at, 0) in (select coalesce(started_at, 0) from fresh where request_id is null)
    union
    select request_id from others
)

select {columns}, call_no, false as is_counted from internal.displaced where request_id in (from related)
union all
select {columns}, call_no, true from internal.calls where request_id in (from related)
order by is_counted, call_no
