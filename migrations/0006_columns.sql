-- The ownership of count columns, and their sweep.
SELECT;
