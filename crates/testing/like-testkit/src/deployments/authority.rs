//! A certificate authority of our own, made with `openssl`.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use nix::sys::signal::Signal;
use tempfile::TempDir;
use tokio::net::TcpStream;

use crate::port::Port;
use crate::process::{Process, run};
use crate::programs::installed_program;

const NEW_KEY: &str = "req -config openssl.cnf -x509 -days 2 -nodes \
                       -newkey ec -pkeyopt ec_paramgen_curve:prime256v1";
const CONFIG: &str = "
[req]
distinguished_name = name
[name]
[authority]
basicConstraints = critical, CA:true
keyUsage = keyCertSign
[server]
basicConstraints = CA:false
";

/// Has signed one server certificate.
pub struct Authority {
    directory: TempDir,
}

/// The paths of a server's own copies.
pub(super) struct Identity {
    pub certificate: String,
    pub key: String,
}

impl Authority {
    /// The certificate is for the address 127.0.0.1 and no name.
    pub async fn new() -> Result<Self> {
        Self::for_name("IP:127.0.0.1").await
    }

    /// `name` is a subject alternative name, such as `DNS:localhost`.
    pub async fn for_name(name: &str) -> Result<Self> {
        let directory = tempfile::Builder::new().prefix("likes-ca-").tempdir()?;
        fs::write(directory.path().join("openssl.cnf"), CONFIG)?;
        let authority = Self { directory };
        let subject = format!("/CN=authority-{:x}", rand::random::<u64>());
        let files = format!("-extensions authority -subj {subject} -keyout ca.key -out ca.pem");
        run(authority.openssl(&format!("{NEW_KEY} {files}"))?).await?;
        authority.issue(name).await?;
        Ok(authority)
    }

    /// Replaces the server certificate. Servers that run keep their copies.
    pub async fn issue(&self, name: &str) -> Result<()> {
        let arguments = format!(
            "{NEW_KEY} -extensions server -addext subjectAltName={name} -subj /CN=server \
             -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key"
        );
        run(self.openssl(&arguments)?).await.map(drop)
    }

    /// Serves one document with the certificate until the process is dropped. Returns its URL too.
    pub async fn serve_https(&self, document: &str) -> Result<(Process, String)> {
        fs::write(self.directory.path().join("document"), document)?;
        let port = Port::reserve()?;
        let address = port.address();
        let arguments = format!("s_server -WWW -accept {address} -cert server.pem -key server.key");
        let log = self.directory.path().join("https.log");
        let mut server = Process::logged(&mut self.openssl(&arguments)?, &log, Signal::SIGKILL)?;
        let is_up = || async { TcpStream::connect(address).await.is_ok() };
        server.wait_until("openssl to listen", is_up).await?;
        Ok((server, format!("https://{address}/document")))
    }

    fn openssl(&self, arguments: &str) -> Result<Command> {
        let mut openssl = installed_program(&["openssl"])?;
        openssl.current_dir(self.directory.path());
        openssl.args(arguments.split_whitespace());
        Ok(openssl)
    }

    /// The value for `SSL_CERT_FILE`.
    pub fn root(&self) -> String {
        self.directory.path().join("ca.pem").display().to_string()
    }

    /// Copies the certificate and its key, since Postgres insists on owning the key.
    pub(super) fn identity_in(&self, directory: &Path) -> Result<Identity> {
        let copy = |name| {
            fs::copy(self.directory.path().join(name), directory.join(name))?;
            anyhow::Ok(directory.join(name).display().to_string())
        };
        Ok(Identity {
            certificate: copy("server.pem")?,
            key: copy("server.key")?,
        })
    }
}
