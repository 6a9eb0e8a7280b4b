//! What the survey times. In each part reads come first, while the stores are as they were filled.

use super::callers::Caller;
use super::layout::{Contents, Layout};
use super::row::Ask::{self, BesideLikes, Cold, Stream, Warm};
use super::row::Row;
use super::streams::{self, TAIL, each, likes, lists, mix, pages, tail_pages};
use crate::baseline::Tuning;
use crate::load::{ITEMS, Ids, List, Request};
use crate::stock::Stock;
use crate::workload::FEED;

pub struct Part {
    pub name: &'static str,
    pub about: &'static str,
    pub layout: Layout,
    pub rows: Vec<Row>,
}

/// That of the headline's feed pages. Every other layout differs from it in one thing.
const USUAL: Layout = Layout {
    contents: Contents::Written(FEED.stock),
    posts: ITEMS,
    ids: Ids::Int,
    action: "[kinds.post.actions.like]",
    partitions: 1,
    instances: 1,
};

/// Batches queue for the rows of popular items, and more connections only lengthen the queue.
const BATCHES: Option<Tuning> = Some(Tuning::table(1, 4));

pub fn parts(edges: u32) -> Vec<Part> {
    let part = |name, about, rows, change: &dyn Fn(&mut Layout)| {
        let mut layout = USUAL;
        change(&mut layout);
        Part {
            name,
            about,
            layout,
            rows,
        }
    };
    let empty = Contents::Seeded(Stock::EMPTY);
    let views = Row::write("view", "A view", Stream(streams::views));
    let viewers = Row::write("view", "A view", Stream(streams::viewers));
    vec![
        part(
            "routes",
            "The routes, on 100,000 resident items (Zipf)",
            routes(),
            &|_| {},
        ),
        part(
            "lists",
            "Lists of 2,000 users' likes; the table has indexes for them",
            listings(),
            &|it| {
                it.contents = Contents::Lists;
                it.action = "[kinds.post.actions.like]\nrankings = true";
            },
        ),
        part("views", "A tally without users", vec![views], &|it| {
            it.contents = empty;
            it.action = "[kinds.post.actions.view]\ntype = 'tally'";
        }),
        part(
            "viewers",
            "A tally with `once_per`",
            vec![viewers.with_jwt()],
            &|it| {
                it.contents = empty;
                it.action = "[kinds.post.actions.view]\ntype = 'tally'\nonce_per = '2h'";
            },
        ),
        part(
            "inputs",
            "Other mixes, and other numbers of connections",
            inputs(),
            &|_| {},
        ),
        part("uuid", "Items and users have UUIDs", headline(), &|it| {
            it.ids = Ids::Uuid
        }),
        part(
            "text",
            "Items and users have text ids of 27 bytes",
            headline(),
            &|it| it.ids = Ids::Text,
        ),
        part("partitions", "16 partitions", headline(), &|it| {
            it.partitions = 16
        }),
        part(
            "instances",
            "Two instances of like-api",
            headline(),
            &|it| it.instances = 2,
        ),
        part(
            "tail",
            "Pages with 18 of 20 items that are not in Redis",
            tails(),
            &|it| {
                it.contents = Contents::Seeded(Stock {
                    items: ITEMS + TAIL,
                    ..FEED.stock
                });
                it.posts = ITEMS + 2 * TAIL;
            },
        ),
        part("empty", "An empty ledger", cold_and_warm(), &|it| {
            it.contents = empty
        }),
        part("large", "A large ledger", cold_and_warm(), &|it| {
            it.contents = Contents::Seeded(Stock::over(ITEMS, edges));
        }),
    ]
}

fn feed(name: &'static str) -> Row {
    Row::read(name, "A page of 20", Stream(pages))
}

fn like(name: &'static str) -> Row {
    Row::write(name, "A like", Stream(likes))
}

fn headline() -> Vec<Row> {
    vec![feed("feed"), like("like")]
}

fn routes() -> Vec<Row> {
    let state = Stream(|draws| each(draws, |draws| Request::State(draws.read())));
    let remark_state = Stream(|draws| each(draws, |draws| Request::RemarkState(draws.read())));
    let remark_like = Stream(|draws| each(draws, |draws| Request::RemarkLike(draws.edge())));
    let status = Stream(|draws| each(draws, |_| Request::Status));
    let health = Stream(|draws| each(draws, |_| Request::Health));
    let admin = |name, about, ask| Row::read(name, about, ask).connections(16).table(None);
    vec![
        Row::read("health", "`/healthz`, which does no work", health).table(None),
        Row::read("state", "One user's state", state).with_jwt(),
        feed("feed").with_jwt(),
        Row::read("feed-1000", "A page of 1,000", Stream(streams::wide_pages))
            .connections(16)
            .with_jwt(),
        Row::read("lookup", "A lookup of 20", Stream(streams::lookups)).with_jwt(),
        Row::read("remark-state", "`/isLiked`", remark_state).with_jwt(),
        Row::read(
            "remark-list",
            "`/likes/list` of 20",
            Stream(streams::remark_lists),
        )
        .with_jwt(),
        Row::read(
            "new-tokens",
            "A page of 20, each with a new token",
            Stream(streams::first_pages),
        )
        .callers(&[Caller::Rs256, Caller::Es256]),
        like("like").with_jwt(),
        Row::write("like-at", "A like with `at`", Stream(streams::likes_at)),
        Row::write("unlike", "An unlike", Ask::Unlikes).with_jwt(),
        Row::write("remark-like", "`/likes`", remark_like).with_jwt(),
        Row::write(
            "batch-10",
            "10 likes of one user",
            Stream(streams::small_batches),
        )
        .connections(64)
        .table(BATCHES)
        .with_jwt(),
        // No token may send so many writes at once.
        Row::write("batch-1000", "1,000 likes", Stream(streams::full_batches))
            .connections(8)
            .table(BATCHES),
        admin("status", "The status", status),
        admin("job-read", "A job's state", Ask::Job),
        // Last, since its jobs run on.
        admin(
            "job-start",
            "Starting an item's erasure",
            Stream(streams::erasures),
        ),
    ]
}

fn listings() -> Vec<Row> {
    let row = |name, about, ask| Row::read(name, about, ask).connections(16).with_jwt();
    let likers = Stream(|draws| lists(draws, |draws| List::Likers(draws.item())));
    let own = |draws| lists(draws, |_| List::Likes);
    let totals = Stream(|draws| lists(draws, |_| List::Totals));
    let ranking = Stream(|draws| lists(draws, |_| List::Ranking));
    let day_ranking = Stream(|draws| lists(draws, |_| List::DayRanking));
    vec![
        row("likers", "An item's last 50 likers", likers),
        row("likes", "A user's last 50 likes", Stream(own)),
        row("totals", "A user's totals", totals),
        row("ranking", "The top 10", ranking),
        row("ranking-24h", "The top 10 of a day", day_ranking),
        row(
            "likes-busy",
            "A user's last 50 likes, beside 64 connections of likes",
            BesideLikes(own),
        )
        .callers(&[Caller::Key]),
    ]
}

fn inputs() -> Vec<Row> {
    vec![
        Row::read(
            "feed-uniform",
            "A page of 20 uniform items",
            Stream(|draws| pages(draws.uniform())),
        ),
        feed("feed-c1").connections(1),
        feed("feed-c16").connections(16),
        feed("feed-c256").connections(256),
        feed("feed-c1024").connections(1024),
        Row::write(
            "mixed",
            "85% pages, 15% likes",
            Stream(|draws| mix(draws, 0.85)),
        ),
        Row::write(
            "like-uniform",
            "A like of a uniform item",
            Stream(|draws| likes(draws.uniform())),
        ),
        like("like-c1").connections(1),
        like("like-c16").connections(16),
        like("like-c256"),
        like("like-c1024").connections(1024),
    ]
}

fn tails() -> Vec<Row> {
    vec![
        Row::read(
            "cold",
            "Each has a like, and is read once",
            Stream(|draws| tail_pages(draws, 0)),
        ),
        Row::read(
            "never-liked",
            "None has a like; each is read once",
            Stream(|draws| tail_pages(draws, 1)),
        ),
    ]
}

fn cold_and_warm() -> Vec<Row> {
    vec![
        Row::read(
            "feed-cold",
            "A page of 20, from an empty Redis",
            Cold(pages),
        ),
        Row::write("like-cold", "A like, from an empty Redis", Cold(likes)),
        Row::read("feed-warm", "A page of 20, all resident", Warm(pages)),
        Row::read("feed-again", "The same, once more", Warm(pages)),
        Row::write("like-warm", "A like, all resident", Warm(likes)),
    ]
}
