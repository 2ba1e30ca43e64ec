-- After calls were deleted: removes what belonged to them.
delete from internal.savings where call_no not in (select call_no from internal.calls);
delete from internal.versions where call_no not in (select call_no from internal.calls);
delete from internal.displaced where request_id not in (select request_id from internal.calls);

-- A tree whose calls have all gone is of no use to a later run.
delete from internal.spans where source_file in (select source_file from internal.logs where records = 0)
    and source_file in (select source_file from internal.spans where request_id is not null);

update internal.state set newest_at = (select max(started_at) from internal.calls)
