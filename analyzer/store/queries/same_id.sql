-- The stored calls whose logged id, without any suffix of ours, is that of a call in `fresh`.
select * from internal.calls
where case when '~' in request_id then regexp_replace(request_id, '~\d+-\d+$', '') else request_id end
    in (select request_id from fresh)
