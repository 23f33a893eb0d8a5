//! A private CA, and a TLS 1.3 port in front of a plain one.

use std::net::TcpListener;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::thread;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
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
        let acceptor = acceptor(ca, &certificate);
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

fn acceptor(ca: &Ca, certificate: &CertificateParams) -> TlsAcceptor {
    let key = KeyPair::generate().unwrap();
    let chain = vec![certificate.signed_by(&key, &ca.issuer).unwrap().into()];
    #[expect(deprecated, reason = "it is the provider that the command builds")]
    let provider = rustls::crypto::ring::default_provider();
    let config = ServerConfig::builder_with_provider(Arc::new(provider))
        .with_protocol_versions(&[&rustls::version::TLS13])
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into())
        .unwrap();
    Arc::new(config).into()
}
