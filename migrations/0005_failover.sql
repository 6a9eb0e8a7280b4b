-- What lets the service find and survive a Postgres that has gone back in time.
SELECT;
