-- The rejected records beyond those that `internal.rejects` lists.
alter table internal.logs add column unlisted_rejects bigint;
