pragma solidity 0.8.28;

abstract contract Ledger {
    mapping(address => uint256) public balanceOf;

    event Transfer(address indexed from, address indexed to, uint256 amount);

    constructor() {
        balanceOf[msg.sender] = 1e30;
        emit Transfer(address(0), msg.sender, 1e30);
    }

    function transfer(address to, uint256 amount) external returns (bool) {
        balanceOf[msg.sender] -= amount;
        balanceOf[to] += amount;
        emit Transfer(msg.sender, to, amount);
        return true;
    }
}

contract Token is Ledger {
    string public symbol;
    string public name;
    uint256 public decimals;

    constructor(string memory symbol_, string memory name_, uint256 decimals_) {
        (symbol, name, decimals) = (symbol_, name_, decimals_);
    }
}

// Spells its symbol as early tokens do, and has no name.
contract EarlyToken is Ledger {
    bytes32 public constant symbol = "OLD";
    uint8 public constant decimals = 0;
}

// Fails in another way for each question.
contract RudeToken is Ledger {
    function symbol() external pure returns (string memory) {
        revert("rate limit: the method is not available on your plan");
    }

    function decimals() external pure returns (uint8) {
        assembly { invalid() }
    }

    function name() external pure returns (string memory) {
        while (true) {}
    }
}
