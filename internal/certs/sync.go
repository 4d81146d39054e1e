package certs

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// sync brings the Secret, the CA bundles and the certificate in service up to
// date, and says when to do so again. After a failure, what was served still is.
//
// It reads live, and the configuration before the Secret. So if its conditional
// update of the configuration succeeds, it has not undone a bundle made from a
// newer Secret.
func (k *Keeper) sync(ctx context.Context) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	now := time.Now()

	configurations := k.client.AdmissionregistrationV1().MutatingWebhookConfigurations()
	configuration, err := configurations.Get(ctx, k.webhook.Configuration, metav1.GetOptions{})
	if err != nil {
		if apierrors.IsNotFound(err) {
			k.trusted.Store(&trust{})
		}
		return 0, readError("MutatingWebhookConfiguration "+k.webhook.Configuration, err)
	}
	trusted := trustOf(configuration)
	k.trusted.Store(&trusted)

	ring, err := k.syncSecret(ctx, trusted, now)
	if err != nil {
		return 0, err
	}
	bundle := ring.bundle()
	if slices.ContainsFunc(trusted, func(have []byte) bool { return !bytes.Equal(have, bundle) }) {
		for i := range configuration.Webhooks {
			configuration.Webhooks[i].ClientConfig.CABundle = bundle
		}
		if configuration, err = configurations.Update(ctx, configuration, metav1.UpdateOptions{}); err != nil {
			return 0, fmt.Errorf("update the CA bundle of MutatingWebhookConfiguration %s: %w", k.webhook.Configuration, err)
		}
	}
	updated := trustOf(configuration)
	k.trusted.Store(&updated)
	k.inService.Store(ring.toServe(updated, now))
	return ring.untilNextStep(now), nil
}

func (k *Keeper) syncSecret(ctx context.Context, trusted trust, now time.Time) (keyring, error) {
	secrets := k.client.CoreV1().Secrets(k.namespace)
	secret, err := secrets.Get(ctx, k.webhook.Secret, metav1.GetOptions{})
	if err != nil {
		return keyring{}, readError("Secret "+k.namespace+"/"+k.webhook.Secret, err)
	}
	stored := decode(secret.Data, k.host, now)
	ring, err := stored.next(k.host, k.inService.Load(), trusted, now)
	if err != nil {
		return keyring{}, fmt.Errorf("issue a certificate for %s: %w", k.host, err)
	}
	if ring == stored {
		return ring, nil
	}
	secret.Data = ring.encode()
	if _, err := secrets.Update(ctx, secret, metav1.UpdateOptions{}); err != nil {
		return keyring{}, fmt.Errorf("update Secret %s/%s: %w", k.namespace, k.webhook.Secret, err)
	}
	if ring.newest != stored.newest {
		k.log.Info("Issued a webhook certificate", "host", k.host, "expires", ring.newest.Leaf.NotAfter)
	}
	return ring, nil
}

func trustOf(configuration *admissionv1.MutatingWebhookConfiguration) trust {
	var bundles trust
	for _, webhook := range configuration.Webhooks {
		bundles = append(bundles, webhook.ClientConfig.CABundle)
	}
	return bundles
}

func readError(object string, err error) error {
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("%s is missing: unless the chart is still being installed, restore it with helm upgrade", object)
	}
	return fmt.Errorf("read %s: %w", object, err)
}
