-- The newest that is known of each liker. An inbox can join it to hide likes that were taken back.
CREATE TABLE IF NOT EXISTS likers (
    post_id bigint,
    user_id bigint,
    liked boolean NOT NULL,
    version bigint NOT NULL,
    PRIMARY KEY (post_id, user_id)
);

-- The authors' inboxes. A row stays after an unlike, so that liking again notifies nobody.
CREATE TABLE IF NOT EXISTS notifications (
    post_id bigint,
    user_id bigint,
    author_id bigint NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (post_id, user_id)
);
