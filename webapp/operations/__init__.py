"""Running a site: the admin pages, the status page, backups and start-up."""
