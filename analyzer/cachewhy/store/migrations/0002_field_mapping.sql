-- The field mapping that a file was read with; NULL for none.
alter table internal.bookmarks add column mapping varchar;
