import torch

from network import ActorCritic


class Worker:
    def __init__(self, env, shared, optimizer):
        self.env, self.shared, self.optimizer = env, shared, optimizer
        self.local = ActorCritic()

    def run_episode(self):
        self.local.load_state_dict(self.shared.state_dict())
        states, actions, rewards = [], [], []
        state = self.env.reset()
        done = False
        while not done:
            states.append(torch.Tensor(state))
            actions.append(self.local(states[-1])[0].sample())
            state, reward, done, _ = self.env.step(actions[-1].item())
            rewards.append(reward)
        self.learn(torch.stack(states), torch.stack(actions), rewards)
        return len(rewards)

    def learn(self, states, actions, rewards):
        returns = [0.0]
        for reward in reversed(rewards):
            returns.insert(0, reward + 0.98 * returns[0])
        policy, values = self.local(states)
        advantages = torch.Tensor(returns[:-1]) - values
        loss = (advantages.pow(2) - policy.log_prob(actions) * advantages.detach()).mean()

        self.optimizer.zero_grad()
        loss.backward()
        for own, shared in zip(self.local.parameters(), self.shared.parameters()):
            shared._grad = own.grad
        self.optimizer.step()
