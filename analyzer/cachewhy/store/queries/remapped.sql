-- One row per file that was read with another field mapping than $mapping, in a format that a mapping applies to.
-- It can be read afresh only if it still holds all that is stored under its name.
with kept as (
    select source_file, count(*) as records
    from (
        select source_file from internal.calls
        union all select source_file from internal.displaced
        union all select source_file from internal.buckets
    )
    group by source_file
)

select name, bool_and(logs.records >= coalesce(kept.records, 0)) as holds_it_all
from internal.bookmarks
join internal.logs on stored_in = name
left join kept using (source_file)
where mapping is distinct from $mapping and format in ('exchange', 'table')
group by name
