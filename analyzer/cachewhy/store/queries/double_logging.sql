-- One row per set of formats whose calls have the same counts within the same minute, under different ids.
with alike as (
    select list_sort(list(distinct format)) as formats
    from selected_calls
    where started_at is not null
    group by prompt_tokens, output_tokens, floor(started_at / 60)
    having min(format) != max(format)
)

select formats, count(*) as calls from alike group by formats having count(*) >= 3
