//! `make dev`: the whole service on one machine, with its data in the checkout.

use std::fs::{self, File};
use std::io::Write;
use std::net::{SocketAddr, TcpListener};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use like_client::Edge;
use like_testkit::{
    Api, Process, Servers, Signal, built_directory, built_program, installed_program, wait_for,
};
use sqlx::PgPool;

const SAMPLE_TABLE: &str = include_str!("../../../../../../deploy/posts.sql");

struct Service {
    name: &'static str,
    address: SocketAddr,
    log: PathBuf,
    process: Process,
}

pub async fn run(
    data: &Path,
    config: &Path,
    interrupted: impl Future<Output = ()>,
) -> Result<ExitCode> {
    fs::create_dir_all(data).with_context(|| format!("cannot create {}", data.display()))?;
    let lock = File::create(data.join("lock"))
        .with_context(|| format!("cannot write in {}", data.display()))?;
    ensure!(
        lock.try_lock().is_ok(),
        "another `make dev` is using {}",
        data.display()
    );
    let addresses = [
        listen("LIKES_LISTEN", 8080)?,
        listen("LIKES_CONSUMER_LISTEN", 8081)?,
    ];

    println!(
        "Starting Redis, RabbitMQ and Postgres, with their data in {}",
        data.display()
    );
    // Ctrl-C waits for this: a server killed while it first lays out its data may not start again.
    let mut servers = Servers::start_in(data).await?;
    let mut services = Vec::new();
    let outcome = tokio::select! {
        biased;
        () = interrupted => Ok(()),
        outcome = serve(&servers, data, config, addresses, &mut services) => outcome,
    };

    // Not println, which panics once the terminal is closed.
    let _ = writeln!(
        std::io::stdout(),
        "\nStopping. The data stays in {}",
        data.display()
    );
    for service in &mut services {
        service.process.stop(Signal::SIGINT).await?;
    }
    servers.stop().await?;
    outcome.map(|()| ExitCode::SUCCESS)
}

/// A service's address, checked now so that whatever else listens there is never taken for it.
fn listen(variable: &str, default_port: u16) -> Result<SocketAddr> {
    let address = std::env::var(variable).unwrap_or_else(|_| format!("127.0.0.1:{default_port}"));
    let listener = TcpListener::bind(&address).with_context(|| {
        format!("cannot listen on {address}: choose another with `make dev {variable}=HOST:PORT`")
    })?;
    Ok(listener.local_addr()?)
}

/// Starts both services and shows them at work. Returns only if one fails.
async fn serve(
    servers: &Servers,
    data: &Path,
    config: &Path,
    addresses: [SocketAddr; 2],
    services: &mut Vec<Service>,
) -> Result<()> {
    let stores = servers.stores();
    let database = PgPool::connect(&stores.database_url).await?;
    sqlx::raw_sql(SAMPLE_TABLE).execute(&database).await?;

    let token = token(&data.join("token"))?;
    let url = format!("http://{}", addresses[0]);
    let mut environment = stores.variables("LIKES_").to_vec();
    let more = [
        (
            "LIKES_CONFIG",
            std::path::absolute(config)?.display().to_string(),
        ),
        ("LIKES_LISTEN", addresses[0].to_string()),
        ("LIKES_CONSUMER_LISTEN", addresses[1].to_string()),
        ("LIKES_KEYS__DEV__TOKEN", token.clone()),
        ("LIKES_URL", url.clone()),
        ("LIKES_TOKEN", token.clone()),
    ];
    environment.extend(more.map(|(name, value)| (name.to_owned(), value)));
    write_private(&data.join("env"), &shell_setup(&environment)?)?;

    println!("Starting like-api and counter-consumer");
    for (name, address) in ["like-api", "counter-consumer"].into_iter().zip(addresses) {
        let log = data.join(format!("{name}.log"));
        fs::write(&log, "")?;
        let mut command = built_program(name)?;
        let process = Process::logged(command.envs(environment.clone()), &log, Signal::SIGKILL)?;
        services.push(Service {
            name,
            address,
            log,
            process,
        });
    }

    let probes: Vec<_> = services
        .iter()
        .map(|service| Api::new(format!("http://{}", service.address), None))
        .collect();
    let show = async {
        for probe in &probes {
            let ready = || async { probe.is_ok("/readyz").await.then_some(()) };
            wait_for(
                &format!("{}/readyz; see the logs in {}", probe.url(), data.display()),
                ready,
            )
            .await?;
        }
        show_a_like(&Api::new(url.clone(), Some(&token)), &database).await?;
        print_things_to_try(&url, &token, &stores.database_url, data);
        std::future::pending().await
    };
    tokio::select! {
        outcome = show => outcome,
        outcome = watch(services) => outcome,
    }
}

/// Commands that give a shell these variables, the programs of this build, and psql.
fn shell_setup(variables: &[(String, String)]) -> Result<String> {
    let quoted = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
    let psql = PathBuf::from(installed_program(&["psql"])?.get_program());
    let [ours, theirs] = [built_directory()?, psql.with_file_name("")]
        .map(|directory| quoted(&directory.to_string_lossy()));
    let export = |(name, value): &(String, String)| format!("export {name}={}\n", quoted(value));
    let exports = String::from_iter(variables.iter().map(export));
    Ok(format!("{exports}export PATH={ours}:\"$PATH\":{theirs}\n"))
}

/// Fails, with its log, when a service ends.
async fn watch(services: &mut [Service]) -> Result<()> {
    loop {
        for service in services.iter_mut() {
            if let Some(status) = service.process.exit_status() {
                let log = fs::read_to_string(&service.log)?;
                bail!("{} ended with {status}:\n{log}", service.name);
            }
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

/// The key, which is made on the first run.
fn token(path: &Path) -> Result<String> {
    if !path.exists() {
        write_private(path, &uuid::Uuid::new_v4().simple().to_string())?;
    }
    Ok(fs::read_to_string(path)?.trim().to_owned())
}

fn write_private(path: &Path, text: &str) -> Result<()> {
    let file = File::options()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(path);
    let written = file.and_then(|mut file| file.write_all(text.as_bytes()));
    written.with_context(|| format!("cannot write {}", path.display()))
}

/// Likes post 1 as a new user, and waits for the table to show it.
async fn show_a_like(api: &Api, database: &PgPool) -> Result<()> {
    const QUERY: &str = "SELECT like_count FROM posts WHERE id = 1";
    let user = rand::random_range(1_000..1_000_000_000);
    let edge = Edge::new("post", 1, "like", user);
    let written = api.client().toggle(&edge, true).await;
    let written = written.context("the sample like failed")?;
    let reply = serde_json::to_string(&written)?;
    println!("\n  PUT /v1/items/post/1/like/{user}\n    {reply}");
    let shown: i64 = wait_for("the like to reach the posts table", || async {
        let shown = sqlx::query_scalar(QUERY).fetch_one(database).await.ok();
        shown.filter(|&shown| shown == written.count)
    })
    .await?;
    println!("  {QUERY}\n    {shown}");
    Ok(())
}

fn print_things_to_try(url: &str, token: &str, database_url: &str, data: &Path) {
    let (key, data) = (
        format!("-H 'Authorization: Bearer {token}'"),
        data.display(),
    );
    println!(
        "
Ready. In another terminal, like, read a feed page, unlike, and look at the table:

  curl -X PUT {key} {url}/v1/items/post/2/like/7
  curl {key} '{url}/v1/items/post?ids=1,2,3&user=7'
  curl -X DELETE {key} {url}/v1/items/post/2/like/7
  psql {database_url} -c 'TABLE posts'

`. {data}/env` sets up a shell for likectl. The services log to {data}/*.log. Ctrl-C stops everything."
    );
}
