//! The codes by which programs tell errors apart.

use serde::Serialize;
use strum::{Display, EnumString};

/// What went wrong. A code is public as its name in kebab case, so variants are never renamed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, EnumString, Serialize)]
#[cfg_attr(test, derive(strum::VariantArray))]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Code {
    AlreadyOwned,
    AmbiguousName,
    BadAnswer,
    BadAttachment,
    BadBranch,
    BadCheck,
    BadConfig,
    BadHome,
    BadHookInput,
    BadPath,
    BadScript,
    BadSettings,
    BareSource,
    BranchInUse,
    BranchMoved,
    BranchTaken,
    Busy,
    Cancelled,
    Carried,
    Changed,
    CheckFailed,
    Checking,
    CloseDisabled,
    ClosedPipe,
    Commit,
    Conflict,
    DamagedDatabase,
    DamagedIndex,
    DamagedObjects,
    DamagedSnapshot,
    Database,
    Direct,
    DirtySource,
    Diverged,
    Forbidden,
    Forge,
    Git,
    Held,
    HookTaken,
    InTheWay,
    InUse,
    Incomplete,
    Internal,
    Interrupted,
    Io,
    IsAQuestion,
    Keeper,
    Link,
    Links,
    Locked,
    LostRecord,
    MainCheckout,
    Mcp,
    Missing,
    MissingObjects,
    MovedOn,
    NameTaken,
    Needed,
    Nested,
    NewerDatabase,
    NewerSnapshot,
    NoAgent,
    NoAttempt,
    NoCheck,
    NoCheckpoint,
    NoCommits,
    NoConversation,
    NoFence,
    NoFolder,
    NoForge,
    NoForgeProgram,
    NoGit,
    NoIdentity,
    NoJob,
    NoLaunch,
    NoMessage,
    NoName,
    NoPorts,
    NoProgram,
    NoRemote,
    NoRepositories,
    NoRepository,
    NoShell,
    NoSnapshot,
    NoSpace,
    NoSpares,
    NoTarget,
    NoTask,
    NoWithy,
    NotAFolder,
    NotAQuestion,
    NotARepository,
    NotASource,
    NotAWorktree,
    NotClean,
    NotDirect,
    NotInGroup,
    NotOwned,
    NotPermitted,
    NotPublished,
    NotReady,
    NotRemoved,
    NotSet,
    NotText,
    NothingToCarry,
    NothingToTrust,
    NothingToUndo,
    Occupied,
    OldGit,
    OnHost,
    OnceOnly,
    OpenFile,
    Orphaned,
    OtherBase,
    OutOfDate,
    OverBudget,
    Quarantined,
    ReadOnly,
    RefStorage,
    Removed,
    Replaced,
    RootInSource,
    Running,
    SameHome,
    Secret,
    Settled,
    Setup,
    SeveralAttempts,
    SourceBusy,
    SourceChanged,
    SourceMissing,
    Sparse,
    Submodule,
    Survivors,
    TimedOut,
    TooLarge,
    TooLargePatch,
    TooWide,
    Trash,
    TreeBusy,
    Unauthorized,
    Unenforceable,
    Unfinished,
    UnknownAgent,
    UnknownApproval,
    UnknownBase,
    UnknownFolder,
    UnknownGroup,
    UnknownHost,
    UnknownKey,
    UnknownName,
    UnknownPlan,
    UnknownPreset,
    UnknownRoute,
    UnknownSnapshot,
    UnknownTemplate,
    UnknownTurn,
    Unlinked,
    Unreachable,
    Unreadable,
    Unrelated,
    Unsaved,
    Untrusted,
    UntrustedPreset,
    Usage,
    VersionMismatch,
    WrongMethod,
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    use super::*;

    /// Scripts match on these. The list only grows.
    const PUBLIC: &str = "\
        already-owned ambiguous-name bad-answer bad-attachment bad-branch bad-check bad-config \
        bad-home bad-hook-input bad-path bad-script bad-settings bare-source branch-in-use \
        branch-moved branch-taken busy cancelled carried changed check-failed checking \
        close-disabled closed-pipe commit conflict damaged-database damaged-index \
        damaged-objects damaged-snapshot database direct dirty-source diverged forbidden forge \
        git held hook-taken in-the-way in-use incomplete internal interrupted io is-a-question \
        keeper link links locked lost-record main-checkout mcp missing missing-objects moved-on \
        name-taken needed nested newer-database newer-snapshot no-agent no-attempt no-check \
        no-checkpoint no-commits no-conversation no-fence no-folder no-forge no-forge-program \
        no-git no-identity no-job no-launch no-message no-name no-ports no-program no-remote \
        no-repositories no-repository no-shell no-snapshot no-space no-spares no-target no-task \
        no-withy \
        not-a-folder not-a-question not-a-repository not-a-source not-a-worktree not-clean \
        not-direct not-in-group not-owned not-permitted not-published not-ready not-removed \
        not-set not-text nothing-to-carry nothing-to-trust nothing-to-undo occupied old-git \
        on-host once-only open-file orphaned other-base out-of-date over-budget quarantined \
        read-only ref-storage removed replaced root-in-source running same-home secret settled \
        setup several-attempts source-busy source-changed source-missing sparse submodule \
        survivors timed-out too-large too-large-patch too-wide trash tree-busy unauthorized \
        unenforceable unfinished unknown-agent unknown-approval unknown-base unknown-folder \
        unknown-group unknown-host unknown-key unknown-name unknown-plan unknown-preset \
        unknown-route unknown-snapshot unknown-template unknown-turn \
        unlinked unreachable unreadable \
        unrelated unsaved untrusted untrusted-preset usage version-mismatch wrong-method";

    #[test]
    fn codes_keep_their_public_spelling() {
        let spelled: Vec<_> = Code::VARIANTS.iter().map(Code::to_string).collect();
        assert_eq!(spelled, PUBLIC.split(' ').collect::<Vec<_>>());
        for (code, word) in Code::VARIANTS.iter().zip(&spelled) {
            assert_eq!(serde_json::to_value(code).unwrap(), **word);
        }
    }
}
