//! PEM files, checked here because Envoy's refusal of one would come later and say less.

use std::path::{self, Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, bail, ensure};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use rustls::{InconsistentKeys, RootCertStore};

use crate::files::Files;

#[derive(Clone)]
pub struct Pem {
    pub file: PathBuf,
    pub text: String,
}

/// The certificates that may sign a server's. This command and Envoy trust the same ones.
pub struct Trust {
    pub pem: Pem,
    pub is_systems: bool,
    pub certificates: Vec<CertificateDer<'static>>,
}

/// A certificate chain and its private key.
pub struct Identity {
    pub chain: Pem,
    pub key: Pem,
}

#[expect(deprecated, reason = "it lacks post-quantum key exchange, but is quick to build")]
pub fn crypto_provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

impl Pem {
    fn read(file: &Path, kind: &str, files: &mut Files) -> Result<Self> {
        Ok(Self { text: files.read(file, kind)?, file: path::absolute(file)? })
    }

    fn certificates(&self) -> Result<Vec<CertificateDer<'static>>> {
        let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(self.text.as_bytes()).collect();
        let all = all.ok().filter(|all| !all.is_empty());
        all.with_context(|| format!("{} holds no PEM certificate.", self.file.display()))
    }
}

impl Trust {
    /// A private CA, or else the system's.
    pub fn read(private_ca: Option<&Path>, files: &mut Files) -> Result<Arc<Self>> {
        static SYSTEMS: OnceLock<Arc<Trust>> = OnceLock::new();
        if let Some(file) = private_ca {
            return Self::parse(Pem::read(file, "CA file", files)?, false);
        }
        if let Some(trust) = SYSTEMS.get() {
            return Ok(Arc::clone(trust));
        }
        let file = openssl_probe::probe().cert_file.context(
            "This system has no file of CA certificates. Install one, or name one in SSL_CERT_FILE.",
        )?;
        let trust = Self::parse(Pem::read(&file, "CA file", &mut Files::default())?, true)?;
        Ok(Arc::clone(SYSTEMS.get_or_init(|| trust)))
    }

    fn parse(pem: Pem, is_systems: bool) -> Result<Arc<Self>> {
        let certificates = pem.certificates()?;
        let (usable, _) = RootCertStore::empty().add_parsable_certificates(certificates.clone());
        ensure!(usable > 0, "{} holds no PEM certificate.", pem.file.display());
        Ok(Arc::new(Self { pem, is_systems, certificates }))
    }
}

impl Identity {
    pub fn read(chain: &Path, key: &Path, files: &mut Files) -> Result<Self> {
        let identity = Self {
            chain: Pem::read(chain, "certificate file", files)?,
            key: Pem::read(key, "key file", files)?,
        };
        let (chain, key) = (chain.display(), key.display());
        let private_key = PrivateKeyDer::from_pem_slice(identity.key.text.as_bytes())
            .ok()
            .with_context(|| format!("{key} holds no PEM private key without a passphrase."))?;
        let certificates = identity.chain.certificates()?;
        match CertifiedKey::from_der(certificates, private_key, &crypto_provider()) {
            Err(rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) => {
                bail!("The key in {key} is not that of the certificate in {chain}.")
            }
            // Envoy takes some that rustls does not, such as P-521 keys and version 1 certificates.
            _ => Ok(identity),
        }
    }
}
