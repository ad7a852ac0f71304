"""Standard events that change who controls a contract, or what it runs."""

# By the first eight bytes of the signature's hash.
ADMIN_EVENTS = {
    0x8BE0079C53165914: "changed the owner of",  # OwnershipTransferred(address,address)
    0xB532073B38C83145: "changed the owner of",  # OwnerChanged(address,address)
    0xBC7CD75A20EE27FD: "upgraded the code of",  # Upgraded(address)
    0x1CF3B03A6CF19FA2: "upgraded the code of",  # BeaconUpgraded(address)
    0x75E41BC35FF1BF14: "upgraded the code of",  # ChangedMasterCopy(address)
    0x7E644D79422F17C0: "changed the admin of",  # AdminChanged(address,address)
    0xF9FFABCA9C8276E9: "changed the admin of",  # NewAdmin(address,address)
    0x2F8788117E7EFF1D: "granted a role in",  # RoleGranted(bytes32,address,address)
    0x6AE172837EA30B80: "added a minter to",  # MinterAdded(address)
    0x9465FA0C962CC769: "added a signer to",  # AddedOwner(address)
    0xF8D49FC529812E9A: "removed a signer from",  # RemovedOwner(address)
    0x610F7FF2B304AE89: "changed the signing threshold of",  # ChangedThreshold(uint256)
    0x62E78CEA01BEE320: "paused",  # Paused(address)
}

OWNERSHIP_TRANSFERRED = 0x8BE0079C53165914

# A contract that logs one of these is being set up, not taken over.
SET_UP_EVENTS = (
    0x7F26B83FF96E1F2B,  # Initialized(uint8)
    0xC7F505B2F371AE21,  # Initialized(uint64)
    0x141DF868A6331AF5,  # SafeSetup(address,address[],uint256,address,address)
)
