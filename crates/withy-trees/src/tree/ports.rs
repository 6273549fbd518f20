//! The ten ports reserved for each live tree.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener};

use withy_store::{Id, Store};

use crate::base::{Code, Error, Result, read_record};

const PORTS_PER_TREE: u16 = 10;
/// Above the ports that programs default to, and below those that the kernel hands out.
const FIRST_PORT: u16 = 20_000;
const BLOCKS: u16 = 1_276;

/// Assigns a tree free ports that no other live tree has. Prefers its old ports, then ports
/// that no removed tree will want back. Must be called in a transaction.
pub(crate) fn assign_ports(store: &Store, id: &Id) -> Result<u16> {
    let others = store.ports_of_others(id)?;
    // Homes do not know of each other, so each tree starts its search at a different block.
    let [high, low, ..] = *blake3::hash(id.as_str().as_bytes()).as_bytes();
    let start = u16::from_be_bytes([high, low]) % BLOCKS;
    let all = (0..BLOCKS).map(|step| FIRST_PORT + (start + step) % BLOCKS * PORTS_PER_TREE);
    let unwanted = all.clone().filter(|first| !others.contains_key(first));
    let mut candidates = read_record(store, id)?.port.into_iter().chain(unwanted).chain(all);
    let first = candidates
        .find(|first| {
            others.get(first) != Some(&true) && (*first..first + PORTS_PER_TREE).all(is_free)
        })
        .ok_or_else(|| {
            Error::refused(
                Code::NoPorts,
                format!("no {PORTS_PER_TREE} ports in a row are free from {FIRST_PORT} on"),
            )
            .hint("remove some trees")
        })?;
    store.set_port(id, first)?;
    tracing::debug!(tree = %id, first, "assigned ports");
    Ok(first)
}

/// Returns whether `port` is free. Loopback is enough to try: a server on all addresses takes it
/// too.
fn is_free(port: u16) -> bool {
    [IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()].into_iter().all(|address| {
        !TcpListener::bind((address, port))
            .is_err_and(|error| error.kind() == io::ErrorKind::AddrInUse)
    })
}
