//! The OpenAPI document as its users meet it: served and fuzzed.

mod fuzzing;
pub mod routes;

use std::process::Command;

use like_testkit::Installation;

use crate::places::installed;

/// One of the Python tools, which runs in the installation's directory and uses no proxy.
fn python_tool(likes: &Installation, name: &str) -> Command {
    let mut command = Command::new(installed("LIKES_TEST_PYTHON").with_file_name(name));
    command.current_dir(likes.directory());
    command.envs([("NO_PROXY", "127.0.0.1"), ("no_proxy", "127.0.0.1")]);
    command
}

#[tokio::test]
async fn the_committed_document_and_all_that_its_page_loads_are_served_without_a_key() {
    let mut likes = Installation::shared().prepare().await;
    likes.apis[0].start().await;
    let api = likes.api(0).with_token(None);

    assert!(api.get("/openapi.json").await.text == routes::COMMITTED);
    let page = api.get("/docs").await;
    let policy = page.header("content-security-policy").unwrap();
    assert!(policy.starts_with("default-src 'self'"));
    for (link, holds) in [
        ("stylesheet\" href=\"", ".swagger-ui"),
        ("src=\"", "SwaggerUIBundle"),
    ] {
        let path = page
            .text
            .split(link)
            .nth(1)
            .unwrap()
            .split('"')
            .next()
            .unwrap();
        assert!(
            api.get(&format!("/{path}")).await.text.contains(holds),
            "{path}"
        );
    }
}
