use std::{io, net::SocketAddr};

use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
};

/// A TCP proxy on loopback that can lose traffic without closing anything. Dropping it closes everything.
pub struct Proxy {
    addr: SocketAddr,
    passing: watch::Sender<bool>,
    _listener: JoinSet<()>,
}

impl Proxy {
    pub(super) async fn to(server: SocketAddr) -> Self {
        let socket = TcpListener::bind("127.0.0.1:0").await.expect("loopback has a free port");
        let addr = socket.local_addr().expect("a listener has an address");
        let (passing, state) = watch::channel(true);
        let mut listener = JoinSet::new();
        listener.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = socket.accept().await {
                connections.spawn(relay(client, server, state.clone()));
            }
        });
        Self { addr, passing, _listener: listener }
    }

    /// Where it listens.
    pub fn addr(&self) -> SocketAddr {
        self.addr
    }

    /// Silences every connection for good, and those made from now on, and leaves them all open.
    pub fn black_hole(&self) {
        self.passing.send_replace(false);
    }

    /// Lets new connections through. The silenced ones stay so, as they do when a load balancer forgets them.
    pub fn restore(&self) {
        self.passing.send_if_modified(|passing| !std::mem::replace(passing, true));
    }
}

async fn relay(
    mut client: TcpStream,
    server: SocketAddr,
    mut passing: watch::Receiver<bool>,
) -> io::Result<()> {
    let open = *passing.borrow_and_update();
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    if open {
        tokio::select! {
            biased;
            _ = passing.changed() => {}
            ended = copy_bidirectional(&mut client, &mut server) => return ended.map(drop),
        }
    }
    std::future::pending().await
}
