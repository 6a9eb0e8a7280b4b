//! `ca_file`: certificate authorities that are trusted in addition to the system's.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use rustls::{
    RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};

use super::{Config, ConfigError, secret};

/// One or more root certificates, all of which are well formed.
#[derive(Clone, Debug, PartialEq)]
pub struct PrivateCa(Arc<[CertificateDer<'static>]>);

impl Config {
    pub fn private_ca(&self) -> Result<Option<PrivateCa>, ConfigError> {
        let Some(path) = &self.ca_file else {
            return Ok(None);
        };
        let text = secret::named_file("ca_file", path)?;
        let certificates: Result<Vec<_>, _> =
            CertificateDer::pem_slice_iter(text.as_bytes()).collect();
        match certificates {
            Ok(all) if !all.is_empty() && all.iter().all(is_usable) => {
                Ok(Some(PrivateCa(all.into())))
            }
            _ => Err(ConfigError::new(
                "ca_file",
                format!(
                    "{} must hold certificates in PEM, each from `-----BEGIN CERTIFICATE-----` on",
                    path.display()
                ),
            )),
        }
    }
}

impl PrivateCa {
    /// Begins an HTTP client that trusts the system's roots and these.
    #[cfg(feature = "http-client")]
    pub fn http_client(ca: Option<&Self>) -> reqwest::Result<reqwest::ClientBuilder> {
        let mut client = reqwest::Client::builder();
        for certificate in ca.iter().flat_map(|ca| ca.0.iter()) {
            client = client.add_root_certificate(reqwest::Certificate::from_der(certificate)?);
        }
        Ok(client)
    }

    /// For a client library that adds the given roots to the system's.
    pub fn pem(&self) -> String {
        self.0.iter().map(to_pem).collect()
    }

    /// For a client library that uses the given roots in place of the system's.
    pub fn pem_with_system_roots(&self) -> String {
        let system = rustls_native_certs::load_native_certs().certs;
        let system = system.iter().filter(|certificate| is_usable(certificate));
        system.chain(self.0.iter()).map(to_pem).collect()
    }
}

fn is_usable(certificate: &CertificateDer<'_>) -> bool {
    RootCertStore::empty().add(certificate.clone()).is_ok()
}

fn to_pem(certificate: &CertificateDer<'_>) -> String {
    let body = BASE64_STANDARD.encode(certificate);
    format!("-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n")
}
