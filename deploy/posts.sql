-- A sample business table. The service writes like_count and nothing else.
CREATE TABLE IF NOT EXISTS posts (
    id         bigint PRIMARY KEY,
    author_id  bigint,
    title      text   NOT NULL,
    like_count bigint NOT NULL DEFAULT 0
);

INSERT INTO posts (id, author_id, title)
VALUES (1, 1, 'Hello, world'), (2, 1, 'A second post'), (3, 2, 'A third post')
ON CONFLICT DO NOTHING;
