-- One row per call and priced fix, shadowed like `selected_calls`; query `findings` instead.
select * from internal.savings
