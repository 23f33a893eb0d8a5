//! A private CA, and a TLS 1.3 port in front of a plain one.

use std::net::TcpListener;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::thread;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::{ClientConfig, ClientConnection, NamedGroup, RootCertStore, ServerConfig};
use tempfile::NamedTempFile;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use crate::command::file_with;

pub struct Ca {
    issuer: CertifiedIssuer<'static, KeyPair>,
    file: NamedTempFile,
}

impl Ca {
    pub fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        Self { file: file_with(&issuer.pem()), issuer }
    }

    /// A certificate and its key, as PEM.
    pub fn issue(&self, name: &str) -> [String; 2] {
        let key = KeyPair::generate().unwrap();
        [certificate_for(name).signed_by(&key, &self.issuer).unwrap().pem(), key.serialize_pem()]
    }

    /// Whether a server at this port presents a certificate of this CA for `localhost`.
    pub fn has_certified(&self, port: u16) -> bool {
        let config = ClientConfig::builder_with_provider(provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(self.roots())
            .with_no_client_auth();
        let name = "localhost".try_into().unwrap();
        let mut connection = ClientConnection::new(config.into(), name).unwrap();
        connection
            .complete_io(&mut std::net::TcpStream::connect(("127.0.0.1", port)).unwrap())
            .is_ok()
    }

    fn roots(&self) -> RootCertStore {
        let mut roots = RootCertStore::empty();
        roots.add(self.issuer.der().clone()).unwrap();
        roots
    }

    pub fn file(&self) -> &Path {
        self.file.path()
    }
}

pub fn certificate_for(name: &str) -> CertificateParams {
    CertificateParams::new([name.to_owned()]).unwrap()
}

pub struct TlsPort {
    pub port: u16,
    server_names: Arc<Mutex<Vec<Option<String>>>>,
}

impl TlsPort {
    pub fn start(ca: &Ca, certificate: CertificateParams, plain_port: u16) -> Self {
        let server = server_config(
            ca,
            &certificate,
            KeyPair::generate().unwrap(),
            provider(),
            WebPkiClientVerifier::no_client_auth(),
        );
        Self::start_with(server, plain_port)
    }

    /// Its key is Ed25519, and its only curve is P-384.
    pub fn start_with_rare_algorithms(ca: &Ca, plain_port: u16) -> Self {
        let key = KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap();
        let mut provider = provider();
        provider.kx_groups.retain(|group| group.name() == NamedGroup::secp384r1);
        Self::start_with(
            server_config(
                ca,
                &certificate_for("localhost"),
                key,
                provider,
                WebPkiClientVerifier::no_client_auth(),
            ),
            plain_port,
        )
    }

    /// It admits only clients that have a certificate of the same CA.
    pub fn start_mutual(ca: &Ca, plain_port: u16) -> Self {
        let clients =
            WebPkiClientVerifier::builder_with_provider(ca.roots().into(), provider().into());
        let (certificate, key) = (certificate_for("localhost"), KeyPair::generate().unwrap());
        Self::start_with(
            server_config(ca, &certificate, key, provider(), clients.build().unwrap()),
            plain_port,
        )
    }

    fn start_with(server: ServerConfig, plain_port: u16) -> Self {
        let acceptor = TlsAcceptor::from(Arc::new(server));
        let socket = TcpListener::bind("127.0.0.1:0").unwrap();
        socket.set_nonblocking(true).unwrap();
        let this = Self { port: socket.local_addr().unwrap().port(), server_names: Arc::default() };
        let server_names = Arc::clone(&this.server_names);
        let serve = async move {
            let socket = tokio::net::TcpListener::from_std(socket).unwrap();
            while let Ok((connection, _)) = socket.accept().await {
                connection.set_nodelay(true).unwrap();
                let (handshake, server_names) = (acceptor.accept(connection), server_names.clone());
                tokio::spawn(async move {
                    let mut secure = handshake.await?;
                    let name = secure.get_ref().1.server_name().map(str::to_owned);
                    server_names.lock().unwrap().push(name);
                    let mut plain = TcpStream::connect(("127.0.0.1", plain_port)).await?;
                    tokio::io::copy_bidirectional(&mut secure, &mut plain).await
                });
            }
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
        thread::spawn(move || runtime.block_on(serve));
        this
    }

    /// The SNI of each completed handshake since the last call.
    pub fn take_server_names(&self) -> Vec<Option<String>> {
        std::mem::take(&mut self.server_names.lock().unwrap())
    }
}

#[expect(deprecated, reason = "it is the provider that the command builds")]
fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

fn server_config(
    ca: &Ca,
    certificate: &CertificateParams,
    key: KeyPair,
    provider: CryptoProvider,
    clients: Arc<dyn ClientCertVerifier>,
) -> ServerConfig {
    let chain = vec![certificate.signed_by(&key, &ca.issuer).unwrap().into()];
    ServerConfig::builder_with_provider(Arc::new(provider))
        .with_protocol_versions(&[&rustls::version::TLS13])
        .unwrap()
        .with_client_cert_verifier(clients)
        .with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into())
        .unwrap()
}
