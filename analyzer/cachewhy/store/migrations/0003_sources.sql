-- From here on `internal.displaced` has a record for every other log that holds a call. Earlier formats kept none for
-- a duplicate, so the logs that held duplicates are read once more.
delete from internal.bookmarks where name in (
    select stored_in from internal.logs
    left join (select source_file, count(*) as kept from internal.calls group by all) using (source_file)
    where records > coalesce(kept, 0) and source_file not in (select source_file from internal.buckets)
);

-- One row: whether the database was built without prompt text, and so takes none unless a run asks for it.
create table internal.privacy as
select coalesce(bool_and(not has_text), false) as is_text_free
from internal.calls
where coalesce(started_at >= (select text_pruned_before from internal.state), true);

-- The span trees of tracing tools, which can arrive over several runs. `request_id` is set for a span with usage.
create table internal.spans (span varchar, parent varchar, request_id varchar, source_file varchar);

-- What else a table of totals is grouped by: its service, and a hash of its other labels.
alter table internal.buckets add column service varchar;
alter table internal.buckets add column labels varchar;

-- Findings that the user has chosen to live with.
create table internal.acceptances (
    finding_id varchar,
    note varchar,
    accepted_at double,
    ends_at double,
    usd_per_day double
);
