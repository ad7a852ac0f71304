pragma solidity 0.8.28;

// Takes a Safe's calls and logs a Safe's events. It checks the sender in place of signatures.
contract Wallet {
    address private code; // the proxy's slot
    address private owner;
    mapping(address => bool) private modules;

    event ExecutionSuccess(bytes32 txHash, uint256 payment);
    event EnabledModule(address indexed module);
    event ExecutionFromModuleSuccess(address indexed module);

    function execTransaction(
        address to, uint256 value, bytes memory data, uint8 operation,
        uint256, uint256, uint256, address, address, bytes memory
    ) external returns (bool) {
        require(msg.sender == owner);
        run(to, value, data, operation);
        emit ExecutionSuccess(keccak256(data), 0);
        return true;
    }

    function execTransactionFromModule(address to, uint256 value, bytes memory data, uint8 operation)
        external returns (bool)
    {
        require(modules[msg.sender]);
        run(to, value, data, operation);
        emit ExecutionFromModuleSuccess(msg.sender);
        return true;
    }

    function enableModule(address module) external {
        require(msg.sender == address(this));
        modules[module] = true;
        emit EnabledModule(module);
    }

    function run(address to, uint256 value, bytes memory data, uint8 operation) private {
        bool done;
        if (operation == 1) (done, ) = to.delegatecall(data);
        else (done, ) = to.call{value: value}(data);
        require(done);
    }
}

contract WalletProxy {
    address private code;
    address private owner;

    constructor(address code_) payable {
        (code, owner) = (code_, msg.sender);
    }

    fallback(bytes calldata input) external payable returns (bytes memory) {
        (bool done, bytes memory output) = code.delegatecall(input);
        require(done);
        return output;
    }
}

// Run by delegatecall, it replaces a proxy's code and logs nothing.
contract Usurper {
    address private code;

    function transfer(address to, uint256) external {
        code = to;
    }
}

// Takes ether from a wallet that has enabled it, in a call that only a trace shows.
contract Module {
    function take(Wallet wallet, address to, uint256 amount) external {
        wallet.execTransactionFromModule(to, amount, "", 0);
    }
}
