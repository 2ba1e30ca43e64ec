-- One row per stored row of an aggregate export, shadowed like `selected_calls`; query `usage_buckets` instead.
select * from internal.buckets where not is_superseded
