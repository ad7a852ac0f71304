pragma solidity 0.8.28;

interface Transferable {
    function transfer(address to, uint256 amount) external returns (bool);
}

// Sells a token for the coin, at a fixed price.
contract Pool {
    Transferable private token;

    constructor(Transferable token_) {
        token = token_;
    }

    function buy() external payable {
        token.transfer(msg.sender, 2000 * msg.value);
    }
}
