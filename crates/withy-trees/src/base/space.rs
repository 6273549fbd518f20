//! Disk space checks: nothing is created unless every volume it writes to keeps its reserve.
//!
//! Operations in progress count too. Each holds a locked file whose name records its volume and
//! size, so its claim ends with its process.

use std::fmt;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use withy_os::{Dir, FileLock, LogFailure, Sharing, Space};

use super::code::Code;
use super::context::Context;
use super::error::{Error, ErrorKind, IoContext, Result};
use super::hint::{Flag, Verb};
use super::{files, hint};

const MIN_RESERVE: u64 = 4 << 30;
const MAX_RESERVE: u64 = 16 << 30;

/// A claim on disk space, which other operations count as used until it is dropped.
#[derive(Debug)]
pub(crate) struct DiskClaim {
    file: PathBuf,
    _lock: FileLock,
}

/// The space that a step needs: `bytes` in `directory`, and a little in `repo` and in the home.
#[derive(Debug, Clone, Copy)]
pub(crate) struct DiskRequest<'a> {
    pub(crate) directory: &'a Path,
    pub(crate) repo: &'a Path,
    pub(crate) bytes: u64,
}

/// A volume that has too little space.
#[derive(Debug, Clone)]
pub(crate) struct Shortage {
    pub(crate) place: PathBuf,
    free: u64,
    reserve: u64,
    own: u64,
    in_progress: u64,
}

/// Claims disk space without deleting anything. Refuses if the free space cannot be read.
pub(crate) fn try_claim_space(
    cx: &Context,
    need: DiskRequest<'_>,
) -> Result<Result<DiskClaim, Shortage>> {
    let _alone = cx.home.lock("admission", Sharing::Exclusive, cx.git.cancel())?;
    let claims_dir = cx.home.path().join("claims");
    let claims = claims(&claims_dir)?;
    let (device, _) = volume(need.directory)?;
    for place in [need.directory, need.repo, cx.home.path()] {
        let (this_device, Space { total, free }) = volume(place)?;
        let on_it = claims.iter().filter(|(other, _)| *other == this_device);
        let shortage = Shortage {
            place: place.into(),
            free,
            reserve: cx.settings.reserve.unwrap_or((total / 10).clamp(MIN_RESERVE, MAX_RESERVE)),
            own: if this_device == device { need.bytes } else { 0 },
            in_progress: on_it.fold(0, |sum, (_, bytes)| bytes.saturating_add(sum)),
        };
        if free < shortage.needed() {
            return Ok(Err(shortage));
        }
    }
    let name = withy_os::random_name(8).cannot("make an id")?;
    let file = claims_dir.join(format!("{device}-{}-{name}", need.bytes));
    let lock =
        cx.git.cancel().poll(|| FileLock::try_take(&file, Sharing::Exclusive).at("lock", &file))?;
    Ok(Ok(DiskClaim { file, _lock: lock }))
}

pub(crate) fn no_space_error(shortage: &Shortage) -> Error {
    let Shortage { place, free, reserve, own, in_progress } = shortage;
    let [free, needed, reserve, own, in_progress] =
        [*free, shortage.needed(), *reserve, *own, *in_progress].map(ByteSize);
    let place = place.display();
    Error::refused(
        Code::NoSpace,
        format!("the volume of {place} has {free} free, and needs {needed}"),
    )
    .caused_by(shortage.clone())
    .listing([
        format!("{reserve} is its reserve"),
        format!("twice {own} is for this tree"),
        format!("twice {in_progress} is for other trees that are being created"),
    ])
    .hint(hint![
        "remove trees (",
        Verb::Ls.with(Flag::Size),
        " shows the largest), or lower `[disk] reserve` in the config"
    ])
}

impl Shortage {
    fn needed(&self) -> u64 {
        self.own.saturating_add(self.in_progress).saturating_mul(2).saturating_add(self.reserve)
    }
}

impl Drop for DiskClaim {
    fn drop(&mut self) {
        std::fs::remove_file(&self.file).or_debug("cannot delete a claim on disk space");
    }
}

/// Returns the device that `place` is on, and its total and free space.
pub(crate) fn volume(place: &Path) -> Result<(u64, Space)> {
    let read = || {
        let dir = Dir::open(&place.join("."))?;
        Ok((dir.own_stat()?.id.device, dir.space()?))
    };
    read()
        .at("read the free space of", place)
        .map_err(|error| error.with_code(Code::NoSpace).with_kind(ErrorKind::Refused))
}

/// Returns the device and size of each live claim, and deletes the claims of dead processes.
fn claims(claims_dir: &Path) -> Result<Vec<(u64, u64)>> {
    let mut held = Vec::new();
    for entry in claims_dir.read_dir().at("read", claims_dir)? {
        let entry = entry.at("read", claims_dir)?;
        let path = entry.path();
        let name = entry.file_name();
        if FileLock::try_take(&path, Sharing::Exclusive).at("lock", &path)?.is_some() {
            files::remove(&path)?;
            continue;
        }
        let mut numbers =
            name.to_str().unwrap_or_default().split('-').map_while(|word| word.parse().ok());
        held.extend(numbers.next().zip(numbers.next()));
    }
    Ok(held)
}

impl fmt::Display for Shortage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the volume of {} has too little space", self.place.display())
    }
}

impl std::error::Error for Shortage {}
