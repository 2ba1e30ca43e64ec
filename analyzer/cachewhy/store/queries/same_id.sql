-- The stored calls whose logged id, without any suffix of ours, is that of a call in `fresh`.
-- In two steps, so that the other columns are not read where no id matches.
with matching as materialized (
    select call_no from internal.calls
    where case when '~' in request_id then regexp_replace(request_id, '~\d+-\d+$', '') else request_id end
        in (select request_id from fresh)
)

select * from internal.calls where call_no in (from matching)
