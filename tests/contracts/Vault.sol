pragma solidity 0.8.28;

// Pays whoever asks.
contract Vault {
    constructor() payable {}

    function pay(address payable to, uint256 amount) public {
        (bool paid, ) = to.call{value: amount}("");
        require(paid);
    }

    function payAndRevert(address payable to, uint256 amount) external {
        pay(to, amount);
        revert("undone");
    }
}

contract Helper {
    receive() external payable {}

    // The first payment is undone. The second passes through this contract.
    function drain(Vault vault, address payable to, uint256 undone, uint256 amount) external {
        try vault.payAndRevert(to, undone) {} catch {}
        vault.pay(payable(this), amount);
        to.transfer(amount);
    }
}
