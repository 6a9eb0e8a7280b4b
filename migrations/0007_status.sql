-- The installation's id, and the progress of background tasks.
SELECT;
